"""The functions behind the fiud recipe's steps. All stores of one data set share the row numbers of its index."""
