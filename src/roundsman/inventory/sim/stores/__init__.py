"""Generators of simulated stores. `factory.build_store` is the entry point."""
