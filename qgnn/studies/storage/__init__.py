"""What a study keeps on disk: finished runs under their ids, and files that are never the user's."""
