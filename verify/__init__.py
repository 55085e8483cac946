"""Auditing answers: certificates, cross-checks, uniqueness, exact proofs and conformance."""
