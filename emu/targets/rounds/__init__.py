"""For families whose cores work on their own memory, and exchange whole messages in rounds."""
