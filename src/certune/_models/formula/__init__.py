"""The mixed model that a formula names, as lme4 would estimate it."""
