# What `preset:NAME` allows. `source` is where the service documents its hosts or its protocol.
# The registries' presets only read: none of them lets a sandbox publish. Where a client must POST to
# ask a question, `body` caps what it can send.

pypi:
  source: https://docs.pypi.org/api/
  allow:
    - {host: "https://pypi.org", methods: &read [GET, HEAD]}
    - {host: "https://files.pythonhosted.org", methods: *read}

npm:
  source: https://github.com/npm/registry/blob/main/docs/REGISTRY-API.md
  allow:
    - {host: "https://registry.npmjs.org", methods: *read}
    - {host: "https://registry.yarnpkg.com", methods: *read}
    # Yarn's own releases, which Corepack fetches.
    - {host: "https://repo.yarnpkg.com", methods: *read}
    # `npm install` has node-gyp fetch Node's headers, to build a native module.
    - &node {host: "https://nodejs.org", methods: *read, paths: [/download/*, /dist/*]}
    - &node-musl {host: "https://unofficial-builds.nodejs.org/download/*", methods: *read}
    # Clients post the list of their packages to ask for advisories.
    - &audit
      host: https://registry.npmjs.org
      methods: [POST]
      paths:
        - /-/npm/v1/security/advisories/bulk
        - /-/npm/v1/security/audits
        - /-/npm/v1/security/audits/quick
      body: 4M
    - {<<: *audit, host: "https://registry.yarnpkg.com"}

node-gyp:
  source: https://github.com/nodejs/node-gyp
  allow: [*node, *node-musl]

conda:
  source: https://docs.conda.io/projects/conda/en/stable/user-guide/concepts/channels.html
  allow:
    - {host: "https://conda.anaconda.org", methods: *read}
    - {host: "https://repo.anaconda.com", methods: *read}
    # Smaller channels redirect to Anaconda's own bucket.
    - {host: "https://binstar-cio-packages-prod.s3.amazonaws.com", methods: *read}

crates:
  source: https://doc.rust-lang.org/cargo/reference/registry-index.html
  allow:
    - {host: "https://index.crates.io", methods: *read}
    - {host: "https://static.crates.io", methods: *read}
    - {host: "https://crates.io", methods: *read}
    - {host: "https://static.rust-lang.org", methods: *read}

go:
  source: https://proxy.golang.org/
  allow:
    - {host: "https://proxy.golang.org", methods: *read}
    - {host: "https://sum.golang.org", methods: *read}
    # The proxy redirects large modules to its own bucket.
    - {host: "https://storage.googleapis.com/proxy-golang-org-prod/*", methods: *read}

maven:
  source: https://central.sonatype.org/consume/
  allow:
    - &central {host: "https://repo.maven.apache.org", methods: *read}
    - &central-1 {host: "https://repo1.maven.org", methods: *read}

gradle:
  source: https://docs.gradle.org/current/userguide/declaring_repositories.html
  allow:
    - *central
    - *central-1
    - {host: "https://plugins.gradle.org", methods: *read}
    - {host: "https://plugins-artifacts.gradle.org", methods: *read}
    - {host: "https://repo.gradle.org", methods: *read}
    - {host: "https://maven.google.com", methods: *read}
    - {host: "https://dl.google.com", methods: *read, paths: [/dl/android/maven2/*, /android/maven2/*]}
    # The wrapper asks the first for Gradle itself, and is redirected to the others.
    - {host: "https://services.gradle.org", methods: *read}
    - {host: "https://downloads.gradle.org", methods: *read}
    - {host: "https://github.com/gradle/gradle-distributions/releases/download/*", methods: *read}
    - {host: "https://release-assets.githubusercontent.com", methods: *read}

rubygems:
  source: https://guides.rubygems.org/rubygems-org-compact-index-api/
  allow:
    - {host: "https://rubygems.org", methods: *read}
    - {host: "https://index.rubygems.org", methods: *read}

debian:
  source: https://deb.debian.org/
  allow:
    - {host: deb.debian.org, methods: *read}
    - {host: security.debian.org, methods: *read}

ubuntu:
  source: https://documentation.ubuntu.com/project/how-ubuntu-is-made/concepts/package-archive/
  allow:
    - {host: archive.ubuntu.com, methods: *read}
    - {host: "*.archive.ubuntu.com", methods: *read}
    - {host: security.ubuntu.com, methods: *read}
    - {host: ports.ubuntu.com, methods: *read}

alpine:
  source: https://wiki.alpinelinux.org/wiki/Repositories
  allow:
    - {host: dl-cdn.alpinelinux.org, methods: *read}

github:
  source: https://api.github.com/meta
  allow:
    - {git: "github.com/*"}
    - {host: "https://github.com", methods: *read}
    - {host: "https://api.github.com", methods: *read}
    - {host: "https://codeload.github.com", methods: *read}
    - {host: "https://raw.githubusercontent.com", methods: *read}
    - {host: "https://objects.githubusercontent.com", methods: *read}
    - {host: "https://release-assets.githubusercontent.com", methods: *read}
    # Git LFS's files.
    - {host: "https://github-cloud.githubusercontent.com", methods: *read}
    - {host: "https://github-cloud.s3.amazonaws.com", methods: *read}
    - {host: "https://media.githubusercontent.com", methods: *read}

huggingface:
  source: https://huggingface.co/.well-known/meta.json
  allow:
    - {host: "https://huggingface.co", methods: *read}
    - {host: "https://hf.co", methods: *read}
    - {host: "https://*.hf.co", methods: *read}
    - {host: "https://cdn-lfs*.huggingface.co", methods: *read}
    # No `*` stands for a repository here, since it would also match the API's routes that write.
    - {git: "huggingface.co/{}"}
    - {git: "huggingface.co/{}/{}"}
    - {git: "huggingface.co/datasets/{}/{}"}
    - {git: "huggingface.co/spaces/{}/{}"}
    - host: https://huggingface.co
      methods: [POST]
      paths:
        - "/api/models/{}/{}/paths-info/*"
        - "/api/datasets/{}/{}/paths-info/*"
        - "/api/spaces/{}/{}/paths-info/*"
        # The oldest repositories have no owner.
        - "/api/models/{}/paths-info/main"
        - "/api/datasets/{}/paths-info/main"
      body: 1M

docker:
  source: https://docs.docker.com/desktop/setup/allow-list/
  allow:
    - {host: "https://registry-1.docker.io", methods: *read}
    - {host: "https://docker.io", methods: *read} # dockerd looks it up before a pull
    - {host: "https://index.docker.io", methods: *read}
    - {host: "https://registry.hub.docker.com", methods: *read}
    - {host: "https://auth.docker.io", methods: *read}
    - {host: "https://auth.docker.io/token", methods: [POST], body: 64K}
    - {host: "https://production.cloudflare.docker.com", methods: *read}
    - {host: "https://production.cloudfront.docker.com", methods: *read}
    - host: https://docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com
      methods: *read

claude-code:
  source: https://code.claude.com/docs/en/network-config
  allow:
    - https://api.anthropic.com
    - https://claude.ai
    - https://platform.claude.com
    - https://mcp-proxy.anthropic.com
    - {host: "https://downloads.claude.ai", methods: *read}

codex:
  source: https://github.com/openai/codex
  allow:
    - https://api.openai.com
    - https://auth.openai.com
    - https://chatgpt.com/backend-api/*
    # At each start it reads its catalogue of plugins, a tip, and the number of its newest release.
    - {git: github.com/openai/plugins}
    - host: https://api.github.com
      methods: *read
      paths: [/repos/openai/plugins, /repos/openai/plugins/*, /repos/openai/codex/releases/latest]
    - {host: "https://raw.githubusercontent.com/openai/codex/main/announcement_tip.toml", methods: *read}

gemini:
  source: https://github.com/google-gemini/gemini-cli
  allow:
    - https://generativelanguage.googleapis.com
    # After a login with Google.
    - https://cloudcode-pa.googleapis.com
    - https://oauth2.googleapis.com
    - {host: "https://www.googleapis.com/oauth2/v2/userinfo", methods: *read}

opencode:
  source: https://github.com/anomalyco/opencode
  allow:
    - {host: "https://models.opencode.ai", methods: *read}
    # It installs its plugins and providers, and ripgrep if that is missing.
    - {host: "https://registry.npmjs.org", methods: *read}
    - {host: "https://github.com/BurntSushi/ripgrep/releases/download/*", methods: *read}
    - {host: "https://release-assets.githubusercontent.com", methods: *read}
    # After a login with ChatGPT.
    - https://auth.openai.com
    - https://chatgpt.com/backend-api/codex/*
