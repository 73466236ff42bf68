"""The Kalman filter of a bank of structural models, with its exact derivatives."""
