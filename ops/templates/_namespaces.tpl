{{/* The secrets that name the databases of `namespaces`, by their variables' names, as JSON. It also takes `root`. */}}
{{- define "ripen.databases" -}}
{{- $secrets := dict "DATABASE_URL" .root.Values.databaseUrl }}
{{- range $name, $secret := .root.Values.databaseUrls }}
{{- if not (has $name $.root.Values.namespaces) }}
{{- fail (printf "databaseUrls.%s is not among namespaces." $name) }}
{{- end }}
{{- if has $name $.namespaces }}
{{- $_ := set $secrets (printf "RIPEN_%s_DATABASE_URL" (upper $name)) $secret }}
{{- end }}
{{- end }}
{{- toJson $secrets }}
{{- end }}

{{/* The flag for a command that works on all the namespaces, as a JSON list. */}}
{{- define "ripen.namespaces" -}}
{{- empty .Values.namespaces | ternary list (list "--namespaces" (join "," .Values.namespaces)) | toJson }}
{{- end }}
