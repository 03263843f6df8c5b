"""The stored form of each value, apart from the classes that the rules use, and the converters between the two."""
