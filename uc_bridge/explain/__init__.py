"""Why a fitted method scores as it does, and whether its genes beat random ones."""
