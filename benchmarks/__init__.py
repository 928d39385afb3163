"""Speed, memory and quality, each beside its peers in the same run: `make bench`."""
