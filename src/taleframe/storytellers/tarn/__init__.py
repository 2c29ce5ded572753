"""TARN-VIST (Chen et al., 2024): a manager LSTM plans each passage, and a worker LSTM writes it."""
