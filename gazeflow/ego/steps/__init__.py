"""The functions behind the ego recipe's steps."""
