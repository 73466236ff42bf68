"""The statements of a certificate. docs/proofs/statements.md and docs/proofs/guarantees.md prove them."""
