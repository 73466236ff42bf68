"""The forecaster: a bank of structural models that all series share, tuned on the loss of their forecasts."""
