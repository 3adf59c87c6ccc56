"""The block engine: memory plan, reductions and the tile sweep. Nothing here knows labels."""
