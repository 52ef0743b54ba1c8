"""The processes that train stacks, on this machine or a Dask cluster."""
