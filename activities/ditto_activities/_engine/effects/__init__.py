"""INTERACTION.ACT.TOOL: from a call to its outcome, through checks, gates and receipts."""
