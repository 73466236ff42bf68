"""The statements of a certificate. docs/certificate.md and docs/guarantees.md prove them."""
