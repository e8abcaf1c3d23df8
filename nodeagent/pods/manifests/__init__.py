"""Pod manifests: their fields, decoding, validation and the directory that holds them."""
