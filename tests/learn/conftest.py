import matplotlib

# On a desktop, pyplot would otherwise make a window for each figure.
matplotlib.use("agg")
