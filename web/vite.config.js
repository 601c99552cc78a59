import { defineConfig } from 'vite';

export default defineConfig({
  // Relative addresses, so that a proxy may serve it under a path.
  base: './',
  logLevel: 'warn',
  build: {
    outDir: '../dist/web',
    emptyOutDir: true,
    modulePreload: false,
    reportCompressedSize: false,
    license: { fileName: 'licenses.md' },
    // The server has a route for each file by name.
    rolldownOptions: { output: { entryFileNames: 'dashboard.js', assetFileNames: 'dashboard[extname]' } },
  },
});
