"""One `tessera run` against a server that answers at once, so that only Tessera sets the pace."""
