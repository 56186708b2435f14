"""What both recipes' readers share: tables, splits, skipped rows and array stores."""
