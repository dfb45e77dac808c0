set(page_scripts text.js dom.js time.js log.js describe.js filter.js totals.js related.js checks.js
    controls.js panels.js chart.js list.js detail.js main.js PARENT_SCOPE)
