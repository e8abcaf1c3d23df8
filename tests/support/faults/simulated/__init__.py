"""Whole agents on virtual time, under faults that a seed fixes. docs/faults.md describes it."""
