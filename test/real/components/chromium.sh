need chromium chromium
