"""Pod volumes: one module for each type, behind the table in `table.py`.

Everything here blocks and is safe to repeat. It raises OSError, or ValueError with a remedy.
"""
