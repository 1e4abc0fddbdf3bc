"""The vocabulary: records, wire forms, features, classes, inventory, settings, errors."""
