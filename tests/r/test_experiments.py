"""AnnData to Bioconductor's containers, and back."""

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from uc_bridge import InputError, r

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")
WORDS = ["HLA-DRA", "0040", "7SK", "NA", "é 膀", "a b", "start", "X"]
FORMS = [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array]


def in_r(code, **values):
    return r.call("with", values, r.code(code))


def random_anndata(seed):
    random = np.random.default_rng(seed)
    samples, genes = random.integers(0 if seed % 8 == 7 else 1, 5, size=2)

    def pick(choices):
        return choices[random.integers(len(choices))]

    def some(makers):
        return {name: make() for name, make in makers.items() if random.random() < 0.5}

    def matrix(*shape, forms=FORMS):
        values = (random.poisson(1, shape) * 1.5).astype(pick(["f8", "f4", "i8", "u2", "?"]))
        if values.dtype.kind == "f":
            values[random.random(shape) < 0.1] = np.nan
        return pick(forms)(values)

    def table(index):
        n = len(index)

        def gappy(values):
            return pd.Series(values).mask(random.random(n) < 0.3).array

        def stamps():
            return pd.to_datetime(random.integers(2 * 10**15, size=n), unit="us")

        columns = {
            "os (days)": lambda: gappy(random.normal(size=n).astype("f4")),
            "start": lambda: random.integers(2**40, size=n),
            "count": lambda: gappy(pd.array(random.integers(9, size=n), dtype="Int16")),
            "flag": lambda: gappy(pd.array(random.random(n) < 0.5, dtype="boolean")),
            "word": lambda: random.choice(WORDS, n).astype(object),
            "text": lambda: gappy(pd.array(random.choice(WORDS, n), dtype="string")),
            "dose": lambda: gappy(pd.Categorical(random.choice([20, 5], n), [20, 5], ordered=True)),
            "seen": lambda: gappy(stamps()),
            "zoned": lambda: stamps().tz_localize("UTC").tz_convert(pick(["UTC", "Asia/Tokyo"])),
            "wait": lambda: gappy(stamps() - stamps()),
        }
        return pd.DataFrame(some(columns), index=index)

    obs, var = (
        table(pd.Index(random.choice(WORDS, n).tolist(), name=pick([None, "id"]), dtype=str))
        for n in (samples, genes)
    )
    uns = {
        "one": lambda: ["only"],
        "nested": lambda: {"empty": {}, "none": None, "n": 2**40, "mixed": [1, "a"], "no": []},
        "numpy": lambda: {
            "n": np.int64(15),
            "at": [np.float32(0.1), np.float32(2)],
            "on": np.True_,
        },
        "colors": lambda: np.array(["#ff0000"], dtype=object),
        "variance": lambda: matrix(2, 3, forms=[np.asarray]),
        "table": lambda: table(pd.Index(["a", "b"], name="gene")),
        "ranks": lambda: {"names": np.rec.fromarrays([[1.5], [2.5]], names="a,b")},
    }
    aligned = {}
    if seed % 2:
        aligned = {
            "obsm": some({"X_pca": lambda: matrix(samples, 2), "t": lambda: table(obs.index)}),
            "varm": some({"PCs": lambda: matrix(genes, 2), "t": lambda: table(var.index)}),
            "obsp": some({"near": lambda: matrix(samples, samples)}),
            "varp": some({"near": lambda: matrix(genes, genes)}),
        }
    layers = some({"counts": lambda: matrix(samples, genes), "é": lambda: matrix(samples, genes)})
    x = None if seed % 5 == 4 else matrix(samples, genes)
    made = AnnData(x, obs=obs, var=var, layers=layers, uns=some(uns), **aligned)
    if seed % 6 < 2:
        made.raw = AnnData(matrix(samples, 3), var=table(pd.Index(WORDS[:3])))
    return made


def assert_same(found, expected):
    if isinstance(expected, AnnData):
        for slot in ("X", "obs", "var", "layers", "obsm", "varm", "obsp", "varp", "uns"):
            assert_same(getattr(found, slot), getattr(expected, slot))
        assert (found.raw is None) == (expected.raw is None)
        for slot in ("X", "var", "varm") * (expected.raw is not None):
            assert_same(getattr(found.raw, slot), getattr(expected.raw, slot))
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True, check_column_type=False)
    elif hasattr(expected, "keys"):
        assert set(found) == set(expected)
        for key in expected:
            assert_same(found[key], expected[key])
    elif sparse.issparse(expected):
        assert type(found) is type(expected)
        assert_same(found.toarray(), expected.toarray())
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert repr(found) == repr(expected)


@pytest.mark.parametrize("seed", range(24))
def test_any_anndata_comes_back_as_it_went(seed):
    adata = random_anndata(seed)
    assert_same(r.call("identity", adata).to_anndata(), adata)
    assert_same(adata, random_anndata(seed))


@pytest.fixture
def adata():
    return AnnData(
        sparse.csr_matrix([[1.0, 0, 2], [0, 3, 0]]),
        obs=pd.DataFrame({"arm": pd.Categorical(["b", "a"])}, index=["s 1", "0040"]),
        var=pd.DataFrame({"length": [5, 6, 7]}, index=["HLA-A", "7SK", "CD8A"]),
        layers={"counts": np.array([[1, 2, 3], [4, 5, 6]])},
        uns={"study": {"phase": 2}},
    )


def test_r_sees_genes_by_samples(adata):
    assert r.call("identity", adata).classes == ("SingleCellExperiment",)
    adata.obsm["X_pca"] = np.array([[1.0, 2], [3, 4]])
    adata.obsp["near"] = sparse.csr_matrix([[0, 0.5], [0, 0]])
    seen = in_r(
        """c(
          class(x) == "SingleCellExperiment", methods::validObject(x),
          class(SummarizedExperiment::assay(x)) == "dgCMatrix",
          SummarizedExperiment::assay(x)["CD8A", "s 1"] == 2,
          identical(SummarizedExperiment::assay(x, "counts")["7SK", ], c("s 1" = 2L, "0040" = 5L)),
          identical(x$arm, factor(c("b", "a"))), S4Vectors::metadata(x)$study$phase == 2,
          SingleCellExperiment::reducedDim(x, "PCA")["0040", 1] == 3,
          SingleCellExperiment::colPair(x, "near", asSparse = TRUE)[1, 2] == 0.5
        )""",
        x=adata,
    )
    assert seen.tolist() == [True] * 9


def test_every_part_follows_a_selection_in_r(adata):
    adata.obsm["X_pca"], adata.varm["PCs"] = np.eye(2), np.arange(6.0).reshape(3, 2)
    adata.obsp["near"] = sparse.csr_matrix([[0, 0.5], [0, 0]])
    adata.raw = adata.copy()
    assert_same(in_r("x[c(3, 1), 2:1]", x=adata).to_anndata(), adata[[1, 0], [2, 0]].copy())
    assert in_r("SummarizedExperiment::assay(SingleCellExperiment::altExp(x))[3, 1]", x=adata) == 2


def test_an_anndata_needs_no_matrix(adata):
    assert r.call("identity", AnnData()).to_anndata().shape == (0, 0)
    assert_same(r.call("identity", AnnData(obs=adata.obs)).to_anndata().obs, adata.obs)


def test_values_that_r_changed_do_not_get_their_old_type(adata):
    changed = "{SummarizedExperiment::assay(x, 2) <- SummarizedExperiment::assay(x, 2) / 2; x}"
    back = in_r(changed, x=adata).to_anndata("counts")
    np.testing.assert_array_equal(back.X, adata.layers["counts"] / 2)
    with pytest.raises(InputError, match="'X', 'counts'"):
        r.call("identity", adata).to_anndata("tpm")


def test_another_assay_does_not_pass_for_the_cohorts_x(adata):
    adata.uns["uc_bridge"] = {"scale": "log2-tpm"}
    assert "uc_bridge" not in r.call("identity", adata).to_anndata("counts").uns


def test_views_and_backed_files_go_too(adata, tmp_path):
    assert_same(r.call("identity", adata[:1, 1:]).to_anndata(), adata[:1, 1:].copy())
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_same(r.call("identity", backed).to_anndata().X, adata.X)


def test_what_cannot_go_as_it_is_is_named(adata):
    adata.obs["mixed"], adata.uns["model"] = [1, "a"], object()
    with pytest.warns(r.RWarning) as caught:
        back = r.call("identity", adata).to_anndata()
    assert ["'mixed'" in str(caught[0].message), "'model'" in str(caught[1].message)] == [True] * 2
    assert back.obs["mixed"].tolist() == ["1", "a"]
    with pytest.raises(InputError, match="not a SummarizedExperiment"):
        r.call("as.roman", 1).to_anndata()


def test_an_experiment_made_in_r():
    made = in_r(
        """{
          m <- matrix(1:4, 2, dimnames = list(c("g", "h"), c("a", "b")))
          SingleCellExperiment::SingleCellExperiment(
            list(counts = as(m, "TsparseMatrix"), late = DelayedArray::DelayedArray(m) / 2),
            rowRanges = GenomicRanges::GRanges(c("chr1:5-9", "chr2:1-3")),
            colData = S4Vectors::DataFrame(
              run = S4Vectors::Rle(c("x", "x")), tags = IRanges::CharacterList(c("p", "q"), "r")
            ),
            reducedDims = list(PCA = cbind(PC1 = c(1, 2))), metadata = list(k = 3, f = sum, 7)
          )
        }""",
        unused=1,
    )
    back = made.to_anndata()
    assert sparse.issparse(back.X)
    assert back.to_df().to_dict("index") == {"a": {"g": 1, "h": 2}, "b": {"g": 3, "h": 4}}
    assert back.layers["late"].tolist() == [[0.5, 1], [1.5, 2]]
    assert back.obs.to_dict("list") == {"run": ["x", "x"], "tags": ["p, q", "r"]}
    assert back.var.loc["h", ["seqnames", "end"]].tolist() == ["chr2", 3]
    assert back.obsm["X_pca"].tolist() == [[1], [2]]
    assert back.uns == {"k": 3, "obsm_columns": {"X_pca": ["PC1"]}}
    pd.testing.assert_frame_equal(made["colData"], back.obs)
    assert r.call("length", made["run"]) == 2
    assert repr(made).startswith("class: SingleCellExperiment")


@pytest.mark.parametrize(
    "code",
    [
        "edgeR::DGEList(m, samples = s)",
        "Biobase::ExpressionSet(m, Biobase::AnnotatedDataFrame(s))",
        "DESeq2::DESeqDataSetFromMatrix(m, s, ~arm)",
    ],
)
def test_other_containers_come_back(adata, code):
    back = in_r(code, m=r.matrix(adata.to_df("counts").T), s=adata.obs).to_anndata()
    pd.testing.assert_frame_equal(back.to_df(), adata.to_df("counts"))
    pd.testing.assert_series_equal(back.obs["arm"], adata.obs["arm"])


def test_the_assay_of_x_can_be_named(adata):
    named = r.call("identity", r.experiment(adata, "logcounts"))
    assert r.call("assayNames", named).tolist() == ["logcounts", "counts"]
    assert_same(named.to_anndata(), adata)
    adata.uns["X_name"] = "counts"
    with pytest.raises(InputError, match="A layer is named 'counts'"):
        r.call("identity", adata)
    del adata.layers["counts"]
    assert r.run("sum(counts(x))", x=adata) == 6


def test_other_experiments_and_the_names_of_embeddings_go_both_ways(adata, tmp_path):
    made = r.run(
        """
        tags <- matrix(c(1, 3, 2, 4), 2, dimnames = list(c("CD4", "CD8"), colnames(x)))
        altExp(x, "ADT") <- SummarizedExperiment(list(counts = tags))
        reducedDims(x) <- list(UMAP = cbind(U1 = 1:2, U2 = 3:4), scores = cbind(stem = c(5, 6)))
        x
        """,
        x=adata,
    )
    made.to_anndata().write_h5ad(tmp_path / "a.h5ad")
    back = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert back.uns["altExps"]["ADT"].to_df().loc["0040"].to_dict() == {"CD4": 2, "CD8": 4}
    assert back.obsm["scores"]["stem"].tolist() == [5, 6]
    seen = "c(counts(altExp(x))['CD8', ], reducedDim(x, 'UMAP')[, 'U1'], reducedDim(x, 'scores'))"
    assert r.run(seen, x=back[1:]).tolist() == [4, 2, 6]


def test_whatever_r_adds_can_be_written(adata, tmp_path):
    adata.obs["donor"] = ["p", "q"]
    made = r.run(
        """
        x$donor <- NA_character_
        x$day <- as.Date(c("2020-01-02", NA)); x$wait <- x$day - x$day; x$flag <- c(TRUE, NA)
        more <- DataFrame(arm = 1:2, "a/b" = c("u", NA), check.names = FALSE)
        colData(x) <- cbind(colData(x), more)
        metadata(x) <- c(metadata(x), list(
          when = Sys.time(), none = NA, named = c(a = 1), mixed = list(1, "a", list(NA)),
          bytes = as.raw(0:1), words = c("a", NA), kind = factor("a"), empty = character(),
          counts = table(c("a", NA), useNA = "ifany"), grid = matrix(c("a", NA), 1),
          table = data.frame(d = Sys.Date(), t = NA_character_), "x/y" = c(1L, NA)
        ))
        x
        """,
        x=adata,
    )
    made.to_anndata().write_h5ad(tmp_path / "a.h5ad")
    back = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert back.obs.iloc[0][["arm", "arm.1", "a_b", "day"]].tolist() == ["b", 1, "u", "2020-01-02"]
    assert back.uns["mixed"]["2"] == "a"
