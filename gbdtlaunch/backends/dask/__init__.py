"""The Dask backend: an instance is a worker of a Dask cluster, which spawns ours."""
