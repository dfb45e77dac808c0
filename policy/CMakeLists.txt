# The gate uses nothing in files/, so it links no YAML parser.
keyweir_library(policy
    SOURCES
        binding.c
        binding_requests.c
        coverage.c
        covers/git_layout.c
        covers/path_pattern.c
        covers/rules.c
        covers/side_files.c
        covers/treatment.c
        covers/usual_names.c
        decide.c
        decode.c
        encode.c
        glob.c
        host_pattern.c
        host_pattern_syntax.c
        login.c
        lookups.c
        model_hosts.c
        needs.c
        openings.c
        path.c
        policy.c
        ranges.c
        reason.c
        request.c
        rule.c
        rule_syntax.c
        screen.c
        tunnel.c
        project.c
        files/agent.c
        files/agent_machine.c
        files/agent_table.c
        files/approval.c
        files/audit.c
        files/catalogue.c
        files/ceiling.c
        files/coherence.c
        files/cover_patterns.c
        files/covers.c
        files/describe.c
        files/differences.c
        files/document.c
        files/dotenv.c
        files/env.c
        files/env_option.c
        files/git_pointer.c
        files/git_traces.c
        files/grant_advice.c
        files/host_config.c
        files/image_source.c
        files/key_advice.c
        files/key_shapes.c
        files/logins.c
        files/machine.c
        files/outline.c
        files/overrides.c
        files/peer_formats.c
        files/review.c
        files/rule_editor.c
        files/rule_reader.c
        files/rule_saver.c
        files/rules_json.c
        files/sandbox.c
        files/sandboxfile.c
        files/search.c
        files/secrets.c
        files/settings.c
        files/setup.c
        files/stable_read.c
        files/tenants.c
        files/values.c
        files/vault.c
        files/volumes.c
        files/widening.c
        files/worktrees.c
        files/writer_table.c
        files/writers.c
    USES base
    PACKAGES yaml-0.1)
keyweir_embed(policy agents_yaml conf/agents.yaml)
keyweir_embed(policy catalogue_yaml conf/catalogue.yaml)
keyweir_embed(policy logins_yaml conf/logins.yaml)
keyweir_embed(policy presets_yaml conf/presets.yaml)

keyweir_library(policy-compat
    SOURCES
        compat/draft.c
        compat/import.c
        compat/microsandbox.c
        compat/microsandbox_classic.c
        compat/microsandbox_mounts.c
        compat/microsandbox_rules.c
        compat/microsandbox_scripts.c
        compat/microsandbox_secrets.c
        compat/opensandbox.c
        compat/overlay.c
        compat/rule_lists.c
    USES policy
    PACKAGES jansson)
