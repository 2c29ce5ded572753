"""The context-aware prefix model of Song, Paperno and Gatt (INLG 2024)."""
