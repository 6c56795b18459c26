"""What can forecast in the operator's place: an equation, a stencil or a linear map."""
