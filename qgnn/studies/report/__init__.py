"""Reports: what a sweep found, as one HTML page and figures for a paper."""
