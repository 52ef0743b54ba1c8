"""Going on from a checkpoint as if the fit had never stopped."""
