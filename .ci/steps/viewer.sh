# Lints and type-checks all JavaScript, and drives the viewer's page in Chromium against the simulator.
npm ci --prefix tests/viewer --silent --no-audit --no-fund --ignore-scripts
PATH=$PWD/tests/viewer/node_modules/.bin:$PATH
biome ci --error-on-warnings
tsc --project tests/viewer
node --test --test-reporter spec tests/viewer/page.test.js
