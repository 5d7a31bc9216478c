"""The wearer's body, and the zones that it may enter."""
