"""What every installer builds on: it declares parts, and this writes them into a user's files and takes them out."""
