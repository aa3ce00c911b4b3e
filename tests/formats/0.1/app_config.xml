<app_config>
<!-- mine -->
<app><name>einstein_O3AS</name>
<gpu_versions><gpu_usage>0.5</gpu_usage><cpu_usage>1</cpu_usage></gpu_versions></app>
</app_config>
