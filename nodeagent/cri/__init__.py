"""The Runtime seam and its gRPC client."""
