package main

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	jobSetGroup   = "jobset.x-k8s.io"
	jobSetVersion = "v1alpha2"
	jobSetKind    = "JobSet"
	storedJobSets = "/registry/" + jobSetGroup + "/jobsets/"
)

// installJobSets serves the kind without its schema or controller, so that Workloads can have owners that exist.
func (s site) installJobSets() error {
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "jobsets." + jobSetGroup},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: jobSetGroup,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: jobSetKind, Plural: "jobsets"},
			Scope: apiextensionsv1.NamespaceScoped,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: jobSetVersion, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
	_, err := envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: patience})
	return err
}
