"""What the HTML reports share: their styles, and their charts."""
