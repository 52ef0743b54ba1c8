"""Every use of torch's and Lightning's private members. A test notices when they move."""
