"""What the steps hand to each other: records, the index, splits, predictions and reports."""
