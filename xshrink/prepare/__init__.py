"""From raw measurements to data that the methods can use."""
