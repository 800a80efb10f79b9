"""What comes beside expression: mutations, gene sets, cell fractions and the like."""
