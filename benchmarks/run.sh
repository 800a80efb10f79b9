#!/bin/sh
# The figures in the docs. Usage: run.sh DATA OUT PART...
# DATA holds the public cohorts, as docs/results.md describes. `make bench` runs every part.
# Each part's output goes to OUT/PART.log. A part that fails does not stop the others.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
data=$(cd "$1" && pwd)
mkdir -p "$2"
cd "$2"
shift 2
trial=$data/imvigor210

# Each timed command starts from an empty cache.
timed() {
    cache=$(mktemp -d)
    echo "\$ uc-bridge $*"
    UC_BRIDGE_CACHE=$cache python "$here/measuring.py" uc-bridge "$@" --overwrite
    rm -r "$cache"
}

cohorts() {
    for table in "panel_z zscore" "panel_log2tpm log2-tpm" "genome_log2tpm_86 log2-tpm"; do
        set -- $table
        uc-bridge import "$trial/$1.tsv.gz" --unit "$2" \
            --clinical "$trial/clinical.csv" --mutations "$trial/fmone.RData" \
            --fractions "$trial/cibersort.tsv" --name "imvigor210 $1" -o "$1.h5ad"
    done
    uc-bridge import --clinical "$trial/clinical.csv" --name "imvigor210 clinical" -o clinical.h5ad
    uc-bridge import "$data/riaz2017/counts.csv.gz" --clinical "$data/riaz2017/clinical.tsv" \
        -o gse91061.h5ad
    uc-bridge import "$data/gse176307/log2tpm.tsv" --unit log2-tpm \
        --clinical "$data/gse176307/clinical.tsv" -o gse176307.h5ad
    uc-bridge import "$data/snyder2017/log2counts.tsv.gz" --unit log2-counts \
        --clinical "$data/snyder2017/clinical.csv" -o snyder.h5ad
    uc-bridge import "$data/gse13507/expression.tsv.gz" --unit log2 \
        --clinical "$data/gse13507/clinical.tsv" -o gse13507.h5ad
    uc-bridge import "$data/tcga_blca/counts.tsv.gz" --clinical "$data/tcga_blca/clinical.tsv" \
        --genes "$data/tcga_blca/genes.tsv.gz" --mutations "$data/tcga_blca/mutations.maf.gz" \
        -o tcga.h5ad
}

comparisons() {
    timed demo -o demo
    timed compare panel_z.h5ad --validate snyder.h5ad -o leaderboard
    timed compare tcga.h5ad --endpoint os --methods lasso-cox,clinical,risk8 --repeats 1 -o survival
    python "$here/subtypes_real.py" .
}

pooling() {
    uc-bridge import "$data/riaz2017/counts.csv.gz" --clinical "$data/riaz2017/clinical.tsv" \
        --name riaz --cancer melanoma -o riaz.h5ad
    for name in gide2019 hugo2016; do
        uc-bridge import "$data/$name/log2tpm.tsv.gz" --unit log2-tpm \
            --clinical "$data/$name/clinical.tsv" --name "$name" --cancer melanoma -o "$name.h5ad"
    done
    timed compare riaz.h5ad --subset visit=Pre --validate gide2019.h5ad --validate hugo2016.h5ad \
        --methods ifny -o melanoma
}

reproduce() {
    paper=$1
    shift
    timed reproduce --no-download "$paper" "$@" -o "$paper"
}
gsp786() {
    reproduce gsp786 --cohort discovery=tcga.h5ad --cohort validation=gse13507.h5ad \
        --cohort tcga=tcga.h5ad --cohort imvigor210=panel_z.h5ad
}
primus() {
    reproduce primus --cohort tcga=tcga.h5ad --cohort imvigor210=panel_log2tpm.h5ad \
        --cohort clinical=clinical.h5ad
}
logitda() {
    reproduce logitda --cohort imvigor210=panel_z.h5ad --cohort gse91061=gse91061.h5ad \
        --cohort gse176307=gse176307.h5ad
}
risk8() {
    reproduce risk8 --cohort tcga=tcga.h5ad --cohort imvigor210=genome_log2tpm_86.h5ad \
        --cohort clinical=clinical.h5ad
}
omc() { reproduce omc --cohort imvigor210=panel_z.h5ad --cohort snyder=snyder.h5ad --cut xgb --cut lgbm; }

rehearsal() {
    out=$PWD/rehearsal
    (cd "$here/.." && python -m benchmarks.rehearsal "$data" "$out")
    { head -n 2 "$here/../uc_bridge/papers/timings.toml" && cat "$out"/*.toml; } >timings.toml
    mv timings.toml "$here/../uc_bridge/papers/timings.toml"
    (cd "$here/.." && python -m benchmarks.rehearsal "$data" "$out/plain" --small --plain --no-report)
}

# R's own methods take the same time from any caller, so a middling cohort will do for them.
speed() {
    python "$here/speed.py" "$data" speed/large --sizes tcga --skip 'r.*' 'reproduce*' \
        'uc-bridge compare' 'uc-bridge demo' 'train logitda-*' 'train omc-lgbm' 'train omc-xgb'
    python "$here/speed.py" "$data" speed/in_r --sizes riaz2017 --calls 'r.*'
    python "$here/speed.py" "$data" speed/small --sizes small --peers gseapy lifelines scanpy \
        --skip 'uc-bridge compare' 'reproduce*'
}

kernels() {
    python "$here/conversion_speed.py"
    python "$here/signature_speed.py"
    python "$here/logitda_speed.py" "$trial/panel_z.tsv.gz"
    python "$here/omc_speed.py" "$trial/panel_z.tsv.gz"
    python "$here/omc_speed.py" "$trial/panel_z.tsv.gz" --ties
    if [ -n "${AUTHORS_CODE:-}" ]; then
        python "$here/references.py" tcga.h5ad "$AUTHORS_CODE"
    else
        echo "AUTHORS_CODE names no folder, so references.py was left out."
    fi
}

public() {
    uc-bridge import "$trial/panel_log2tpm.tsv.gz" --clinical "$trial/clinical.csv" \
        --unit log2-tpm --cancer urothelial --name "IMvigor210 gene panel" -o imvigor210_panel.h5ad
    uc-bridge import "$data/gse176307/log2tpm.tsv" --clinical "$data/gse176307/clinical.tsv" \
        --unit log2-tpm --cancer urothelial --name "Rose 2021 gene panel" --map tmb_per_mb=tmb \
        -o rose_panel.h5ad
    python "$here/leaderboard.py" "$here/../docs" imvigor210_panel.h5ad rose_panel.h5ad
    python "$here/public_speed.py" public
}

everyday() { python "$here/everyday.py" "$data"; }
full_size() { python "$here/speed.py" "$data" full_size --sizes trial --calls 'uc-bridge compare' --jobs 2; }
growth() {
    python "$here/speed.py" "$data" growth --sizes tcga tcga-x10 --genes 5000 --peers \
        --calls 'io.*' 'pp.*' 'tl.*' 'train ridge' 'train clinical' 'train integrated-rna' \
        'predict ridge' 'predict ucb*' profile compare added_value benchmark overlap 'merge*' \
        --skip '*rds' '*clon*' 'tl.train_subtypes' 'tl.transfer_subtypes'
}
discovery() {
    python "$here/discovery.py" defaults recovery shuffled speed
    timed discover panel_z.h5ad -o discovered
    uc-bridge benchmark discovered/signature.csv -o discovered_in_public --overwrite
}
platform_shift() { python "$here/platform_shift.py" "$data"; }
error_rates() { python "$here/error_rates.py"; }
ready_model() { python "$here/ready_model.py" "$data" && python "$here/model_card.py" "$data"; }
manual() { python "$here/manual/run.py" "$data"; }
pages() { python "$here/result_pages.py" . "$here/../docs"; }

if [ -n "${BENCH_PART:-}" ]; then
    "$BENCH_PART"
    exit
fi

# Runs those of the wanted parts that are listed, so many at a time.
stage() {
    at_once=$1
    shift
    for part in "$@"; do
        case " $wanted " in *" $part "* | " all ") echo "$part" ;; esac
    done | xargs -P "$at_once" -I {} sh -c '
        start=$(date +%s)
        if BENCH_PART=$2 "$0" "$1" . >"$2.log" 2>&1; then end=done; else end=FAILED; fi
        echo "$2: $end after $(($(date +%s) - start)) s"
        [ $end = done ]' "$here/run.sh" "$data" {} || status=1
}

first="cohorts ready_model"
# Their wall time counts, so they have the machine to themselves.
alone="everyday full_size"
# The longest first, so that no core is left with a long part at the end.
shared="speed omc rehearsal error_rates growth kernels public risk8 logitda comparisons discovery
    primus platform_shift manual gsp786 pooling"
wanted=$* status=0
for part in "$@"; do
    case " $(echo all $first $alone $shared pages) " in
    *" $part "*) ;;
    *) echo "Unknown part '$part'. Choose among: all" $first $alone $shared pages >&2 && exit 2 ;;
    esac
done
stage 1 $first $alone
export LOKY_MAX_CPU_COUNT=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
stage 2 $shared
stage 1 pages
exit $status
