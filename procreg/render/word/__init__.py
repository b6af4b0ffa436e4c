"""The Word writer. python-docx builds the package, and the body is generated as XML text, which is far faster."""
