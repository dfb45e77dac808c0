set(page_scripts main.js PARENT_SCOPE)
