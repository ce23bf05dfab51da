"""The data sets. Each lists its bugs, and checks or fetches one when asked."""
