"""`tune`, `fit` and `backtest`, and the result that they give."""
