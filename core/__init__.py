"""What several layers share: errors, progress events, file formats and wording."""
