"""Acting on the changes in a repository for the person who reviews them: discard, commit and push."""
