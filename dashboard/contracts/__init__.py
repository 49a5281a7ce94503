"""The pages on which contracts are read, drafted and tried."""
